use crate::Schema;
pub(super) fn instruction(schema: &Schema, _w: bool, _d: bool, _e: bool) -> String {
    std::env::var("PRE").unwrap_or_default() + if crate::request::takes_any_object(schema) { "" } else { "" }
}
