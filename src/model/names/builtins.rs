//! The read-only capabilities that every catalog starts with.

use crate::model::pb::{Capability, RiskLevel};

struct Builtin {
    id: &'static str,
    name: &'static str,
    description: &'static str,
    icon: &'static str,
    category: &'static str,
    risk: RiskLevel,
    needs: &'static [&'static str],
    features: &'static [&'static str],
}

const fn builtin(id: &'static str, [name, description, icon, category]: [&'static str; 4]) -> Builtin {
    Builtin { id, name, description, icon, category, risk: RiskLevel::Low, needs: &[], features: &[] }
}

const fn high(builtin: Builtin) -> Builtin {
    Builtin { risk: RiskLevel::High, ..builtin }
}

const fn on_files(builtin: Builtin) -> Builtin {
    Builtin { needs: &["session_file_system"], features: &["file_system"], ..builtin }
}

const BUILTINS: [Builtin; 12] = [
    builtin("current_time", ["Current Time", "Read the date and time.", "clock", "Utilities"]),
    high(builtin("web_fetch", ["Web Fetch", "Fetch pages and data from URLs.", "globe", "Network"])),
    Builtin {
        features: &["file_system"],
        ..builtin(
            "session_file_system",
            ["Session Files", "Read and write the session's files.", "folder", "File System"],
        )
    },
    high(on_files(builtin("virtual_bash", ["Virtual Bash", "Run shell commands.", "terminal", "Development"]))),
    on_files(builtin("sample_data", ["Sample Data", "Read sample data sets.", "table", "Data"])),
    Builtin {
        features: &["secrets", "key_value"],
        ..builtin("session_storage", ["Session Storage", "Keep values and secrets for a session.", "database", "Data"])
    },
    builtin("stateless_todo_list", ["To-do List", "Track the steps of a task.", "list", "Utilities"]),
    builtin("skills", ["Skills", "Load packaged instructions.", "book", "Utilities"]),
    builtin("platform_management", ["Platform Management", "Manage the agent platform.", "settings", "Platform"]),
    high(builtin("docker_container", ["Docker Container", "Run code in a container.", "box", "Development"])),
    high(builtin("daytona", ["Daytona", "Run code in a Daytona sandbox.", "cloud", "Development"])),
    high(builtin("codesandbox", ["CodeSandbox", "Run code in a CodeSandbox VM.", "cloud", "Development"])),
];

pub(crate) fn is_builtin(id: &str) -> bool {
    BUILTINS.iter().any(|builtin| builtin.id == id)
}

pub(crate) fn capabilities() -> impl Iterator<Item = Capability> {
    let owned = |texts: &[&str]| texts.iter().map(|&text| text.to_owned()).collect();
    BUILTINS.iter().map(move |builtin| Capability {
        id: builtin.id.into(),
        name: builtin.name.into(),
        description: builtin.description.into(),
        icon: builtin.icon.into(),
        category: builtin.category.into(),
        dependencies: owned(builtin.needs),
        features: owned(builtin.features),
        risk_level: builtin.risk.into(),
        ..Capability::default()
    })
}
