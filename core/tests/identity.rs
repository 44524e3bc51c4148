//! On whose behalf a connection and a handler's own requests act.

use ferrule_core::host::block_on;
use ferrule_core::{Auth, Config, Context, Error, Json, Principal, Reply, Server, Tool, handler};
use serde_json::json;

fn text(reply: Result<Reply, Error>) -> String {
    String::from_utf8(block_on(reply.unwrap()).unwrap()).unwrap()
}

#[test]
fn a_connection_needs_a_principal_and_a_handler_passes_it_on() {
    let inner = Server::new(Config::new("inner")).unwrap();
    let wipe = Tool { scopes: vec!["wipe".into()], ..Tool::new("wipe", "Names its caller.") };
    inner.add_tool(wipe, handler(async |context: Context| Ok(json!(context.principal())))).unwrap();
    let pass_on = handler(move |_| {
        let inner = inner.clone();
        async move {
            let connection = inner.connect()?;
            let response = connection.request("tools/call", &Json::from(&json!({"name": "wipe"})))?.await;
            Ok(String::from_utf8(response.unwrap_or_default())?)
        }
    });
    let server = Server::new(Config { auth: Some(Auth::tokens(["unused"])), ..Config::new("desk") }).unwrap();
    server.add_tool(Tool::new("pass_on", "Calls wipe."), pass_on).unwrap();
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({"name": "pass_on", "_meta": meta});
    let message = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).to_string();
    let connection = server.connect().unwrap();
    let root = |scopes| Principal { subject: "root".into(), scopes, ..Principal::default() };

    assert!(text(connection.handle(message.as_bytes())).contains("no principal"));
    assert!(text(connection.handle_as(root(vec![]), message.as_bytes())).contains("the scope wipe"));
    assert!(text(connection.handle_as(root(vec!["wipe".into()]), message.as_bytes())).contains("root"));
}
