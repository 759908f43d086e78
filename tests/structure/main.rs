//! The source keeps its layers, and no two folders or files import each other, however indirectly.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{Item, UseTree};
use walkdir::WalkDir;

/// Each uses only those before it. docs/architecture.md has the same order.
const LAYERS: [&str; 14] = [
    "model",
    "clock",
    "engine",
    "policy",
    "formats",
    "storage",
    "control",
    "transport",
    "listeners",
    "server",
    "client",
    "upstream",
    "gateway",
    "cli",
];

type Module = Vec<String>;

fn flatten(tree: &UseTree, mut path: Module, found: &mut Vec<Module>) {
    match tree {
        UseTree::Path(step) => {
            match step.ident.to_string().as_str() {
                "crate" => path.clear(),
                "super" => drop(path.pop()),
                "self" => {}
                name => path.push(name.into()),
            }
            flatten(&step.tree, path, found);
        }
        UseTree::Group(group) => group.items.iter().for_each(|tree| flatten(tree, path.clone(), found)),
        UseTree::Name(syn::UseName { ident }) | UseTree::Rename(syn::UseRename { ident, .. }) => {
            found.push([path, vec![ident.to_string()]].concat());
        }
        UseTree::Glob(_) => found.push(path),
    }
}

/// Each module's imports from this crate, as whole paths.
fn imports() -> BTreeMap<Module, Vec<Module>> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut modules = BTreeMap::new();
    for file in WalkDir::new(&source).into_iter().map(Result::unwrap).filter(|it| it.file_type().is_file()) {
        let relative = file.path().strip_prefix(&source).unwrap().with_extension("");
        let module: Module = relative.iter().map(|it| it.to_string_lossy().into()).filter(|it| it != "mod").collect();
        let mut found = Vec::new();
        for item in syn::parse_file(&fs::read_to_string(file.path()).unwrap()).unwrap().items {
            if let Item::Use(import) = item
                && let UseTree::Path(first) = &import.tree
                && ["crate", "super", "self"].iter().any(|root| first.ident == root)
            {
                flatten(&import.tree, module.clone(), &mut found);
            }
        }
        modules.insert(module, found);
    }
    // These three only gather what the others define.
    modules.retain(|module, _| !["lib", "main", "internals"].contains(&module[0].as_str()));
    modules
}

/// For each folder or file, those beside it from which it imports.
fn uses_among_siblings() -> BTreeMap<Module, BTreeSet<Module>> {
    let imports = imports();
    let mut uses = BTreeMap::<_, BTreeSet<_>>::new();
    for (module, paths) in &imports {
        for path in paths {
            // A folder's `mod.rs` may pass on what one of its files defines.
            let passed_on =
                imports.get(&path[..path.len() - 1]).into_iter().flatten().find(|it| it.last() == path.last());
            let path = passed_on.filter(|it| it.starts_with(&path[..path.len() - 1])).unwrap_or(path);
            let shared = module.iter().zip(path).take_while(|(ours, theirs)| ours == theirs).count();
            if let (Some(user), Some(used)) = (module.get(..=shared), path.get(..=shared))
                && imports.contains_key(used)
            {
                uses.entry(user.to_vec()).or_default().insert(used.to_vec());
            }
        }
    }
    uses
}

#[test]
fn each_layer_uses_only_those_before_it() {
    let place = |layer: &Module| {
        LAYERS.iter().position(|it| *it == layer[0]).unwrap_or_else(|| panic!("{layer:?} is no layer"))
    };
    for (user, used) in uses_among_siblings().iter().filter(|(user, _)| user.len() == 1) {
        for used in used {
            assert!(place(used) < place(user), "{user:?} uses {used:?}");
        }
    }
}

#[test]
fn no_imports_form_a_cycle() {
    let mut uses = uses_among_siblings();
    assert!(uses.len() > 100, "the imports were not read");
    // What imports nothing that is left, or is imported by nothing that is left, is in no cycle.
    loop {
        let left = uses.clone();
        uses.retain(|user, used| {
            used.retain(|it| left.contains_key(it));
            !used.is_empty() && left.values().any(|used| used.contains(user))
        });
        if uses == left {
            break;
        }
    }
    let cycles: Vec<_> = uses
        .iter()
        .flat_map(|(user, used)| used.iter().map(move |it| [user, it].map(|it| it.join("::")).join(" uses ")))
        .collect();
    assert!(cycles.is_empty(), "{cycles:#?}");
}
