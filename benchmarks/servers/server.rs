//! Ferrule with Rust tools. `contenders.py` describes the environment variables.

use std::env;

use ferrule_core::{Config, HttpOptions, Server, Tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Add {
    a: i64,
    b: i64,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Echo {
    text: String,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server = Server::new(Config::new("bench"))?;
    let further = (2..env::var("BENCH_TOOLS")?.parse()?).map(|number: usize| format!("add{number}"));
    for name in further.chain(["add".into()]) {
        server.tool(Tool::new(name, "Add two integers."), async |Add { a, b }, _| Ok(a + b))?;
    }
    server.tool(Tool::new("echo", "Return the text."), async |Echo { text }, _| Ok(text))?;
    match env::var("BENCH_PORT") {
        Ok(port) => server.start_http(&HttpOptions::port(port.parse()?))?.wait(),
        Err(_) => server.run_stdio()?,
    }
    Ok(())
}
