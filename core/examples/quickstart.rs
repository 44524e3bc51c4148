//! A server with `add(a, b)`, on stdio; `--port N` serves HTTP.

use ferrule_core::{Config, Fault, HttpOptions, Prompt, Resource, Server, Tool, handler};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Add {
    a: i64,
    b: i64,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server = Server::new(Config::new("quickstart"))?;

    server.tool(Tool::new("add", "Add two integers."), async |Add { a, b }, _| {
        a.checked_add(b).ok_or_else(|| Fault::message("The sum is too large."))
    })?;

    let greet = handler(async |call| Ok(format!("Hello, {}!", call.arguments()["name"].as_str().unwrap_or("you"))));
    server.add_resource(Resource::new("greeting://{name}", "greeting"), greet)?;

    server.add_prompt(Prompt::new("sums", "Practise sums."), handler(async |_| Ok("Set me three sums.")))?;

    match std::env::args().skip_while(|argument| argument != "--port").nth(1) {
        Some(port) => {
            let http = server.start_http(&HttpOptions::port(port.parse()?))?;
            eprintln!("Serving {}", http.url().unwrap_or_default());
            http.join()?;
        }
        None => server.run_stdio()?,
    }
    Ok(())
}
