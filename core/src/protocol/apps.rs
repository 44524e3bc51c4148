//! MCP Apps: a tool whose result is shown by a web page, which is a `ui://` resource.

use serde_json::{Value, json};

use super::Tool;

/// The media type of an app's page.
pub(crate) const MEDIA_TYPE: &str = "text/html;profile=mcp-app";
/// Where hosts from before the extension's final text look for the link.
const FLAT_LINK: &str = "ui/resourceUri";

pub(crate) fn is_page(uri: &str) -> bool {
    uri.get(.."ui://".len()).is_some_and(|scheme| scheme.eq_ignore_ascii_case("ui://"))
}

/// The page that a tool's definition links to.
pub(crate) fn page_of(tool: &Value) -> Option<&str> {
    tool["_meta"]["ui"]["resourceUri"].as_str().or(tool["_meta"][FLAT_LINK].as_str())
}

/// Writes a tool's `app` and `app_only` into its `_meta`, beside what is there.
pub(crate) fn write_meta(tool: &mut Tool) -> Result<(), String> {
    if tool.app.is_none() && !tool.app_only {
        return Ok(());
    }
    let meta = tool.meta.get_or_insert_default();
    let ui = meta.entry("ui").or_insert_with(|| json!({})).as_object_mut().ok_or("_meta.ui must be an object")?;
    if tool.app_only {
        ui.insert("visibility".into(), json!(["app"]));
    }
    if let Some(page) = &tool.app {
        if !is_page(page) {
            return Err(format!("app must be the URI of a ui:// resource, not {page:?}"));
        }
        ui.insert("resourceUri".into(), json!(page));
        meta.insert(FLAT_LINK.into(), json!(page));
    }
    Ok(())
}
