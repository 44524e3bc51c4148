//! What the fuzz targets share.

use ferrule_core::{Config, Context, Logger, Prompt, Resource, Server, Tool, handler};
use serde_json::json;

/// A server with one of everything. Its tool returns the arguments that reached it.
pub fn server() -> Server {
    let server = Server::new(Config { logger: Logger::new(|_, _| {}), ..Config::new("fuzz") }).unwrap();
    let marked = |kind, header| json!({"type": kind, "x-mcp-header": header});
    let properties = json!({"region": marked("string", "Region"), "count": marked("integer", "Count")});
    let tool = Tool { input_schema: json!({"type": "object", "properties": properties}), ..Tool::new("echo", "") };
    server.add_tool(tool, handler(async |call: Context| Ok(call.arguments().clone()))).unwrap();
    server.add_resource(Resource::new("note://{+path}{?page}", "note"), handler(async |_| Ok("note"))).unwrap();
    server.add_prompt(Prompt::new("greet", ""), handler(async |_| Ok("hello"))).unwrap();
    server.set_completion(handler(async |_| Ok("word"))).unwrap();
    server
}
