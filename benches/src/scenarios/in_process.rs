//! CPU for a decision by a library, from the agent's and the tool's names and JSON text. Nothing is logged.

use std::{hint::black_box, process, time::Instant};

use anyhow::{Result, ensure};
use remit::{Call, Json, pb::Code};

#[cfg(feature = "cedar")]
use crate::engines::cedar::Cedar;
use crate::{
    Bench, engines,
    measure::{CPU, ROUNDS, interleave, micros},
    process::cpu_time,
    report::Table,
};

/// Decides every request once, and fails on a wrong answer.
pub type Pass<'a> = Box<dyn Fn() -> Result<()> + 'a>;

pub async fn run(bench: &Bench<'_>) -> Result<Table> {
    let engines = [
        ("Remit", remit(bench)?),
        #[cfg(feature = "cedar")]
        ("Cedar", cedar(bench)?),
    ];
    engines.iter().try_for_each(|(_, pass)| pass())?;
    let figures = interleave(ROUNDS, &engines, async |(_, pass)| Ok([cpu_per_decision(bench, pass)?]));
    Ok(Table::new([CPU], engines.iter().map(|it| it.0).zip(figures.await?)).with_ratio(CPU, "× Remit"))
}

pub fn cpu_per_decision(bench: &Bench<'_>, pass: &Pass<'_>) -> Result<f64> {
    let (cpu_before, started, mut decisions) = (cpu_time(process::id())?, Instant::now(), 0);
    while started.elapsed() < bench.round {
        pass()?;
        decisions += bench.workload.requests.len();
    }
    Ok(micros(cpu_time(process::id())? - cpu_before) / decisions as f64)
}

pub fn remit<'a>(bench: &Bench<'a>) -> Result<Pass<'a>> {
    let (snapshot, now) = (engines::remit::compile(bench)?, remit::now());
    let inputs = bench
        .workload
        .requests
        .iter()
        .map(|it| [it.agent.clone(), it.tool.clone(), it.arguments.to_string(), it.context.to_string()]);
    Ok(pass("Remit", bench, inputs.collect(), move |[agent, tool, arguments, context], expected| {
        let call =
            Call { agent, tool, arguments: Json::Text(arguments), context: Json::Text(context), ..Call::default() };
        Ok(black_box(remit::decide(&snapshot, &call, now)).answer.code == expected)
    }))
}

#[cfg(feature = "cedar")]
fn cedar<'a>(bench: &Bench<'a>) -> Result<Pass<'a>> {
    let cedar = Cedar::new(&bench.workload.bundle)?;
    let inputs = bench.workload.requests.iter().map(|it| [it.agent.clone(), it.tool.clone(), Cedar::context(it)]);
    Ok(pass("Cedar", bench, inputs.collect(), move |[agent, tool, context], expected| {
        Ok(cedar.allows(agent, tool, context)? == (expected == Code::Allowed))
    }))
}

fn pass<'a, T: 'a>(
    engine: &'a str,
    bench: &Bench<'a>,
    inputs: Vec<T>,
    agrees: impl Fn(&T, Code) -> Result<bool> + 'a,
) -> Pass<'a> {
    let expected = &bench.workload.expected;
    Box::new(move || {
        for (number, (input, &code)) in (1..).zip(inputs.iter().zip(expected)) {
            ensure!(agrees(black_box(input), code)?, "{engine} did not give request {number} {}", code.as_str_name());
        }
        Ok(())
    })
}
