//! Puts a schema before the compiler and the door check, whether or not its contexts are at hand.

use serde_json::Value;
use turnstile_check::DoorCheck;
use turnstile_check::internal::check_chains;
use turnstile_input::internal::grounded_uses;
use turnstile_schema::internal::{admit, survey};
use turnstile_schema::{Context, Limits, Refusal, RefusalKind};

/// The schema without its wrapper, unless it is past a limit that makes it too slow to examine.
pub(crate) fn admitted(schema: &Value) -> Result<Value, Refusal> {
    let schema = admit(schema.clone(), &Limits::default())?;
    check_chains(&schema).map_err(|message| Refusal::whole(RefusalKind::Limit, message)).map(|()| schema)
}

pub(crate) struct Examined {
    pub refusals: Vec<Refusal>,
    /// The refusals that giving a context would lift.
    pub lacking_context: Vec<Refusal>,
    pub dead_branches: Vec<String>,
    /// It has a stand-in for each context that is lacking.
    pub door: Option<DoorCheck>,
}

impl Examined {
    pub(crate) fn of(schema: &Value, context: &Context) -> Self {
        let mut lacking = grounded_uses(schema);
        lacking.retain(|used| context.names().all(|name| name != used.name));
        let report = survey(schema, context, &Limits::default());
        let is_lacking = |refusal: &Refusal| lacking.iter().any(|used| used.pointer == refusal.pointer());
        let (lacking_context, mut refusals): (_, Vec<_>) = report.refusals.into_iter().partition(is_lacking);

        let filled = lacking.iter().fold(context.clone(), |context, used| context.text(used.name, "a stand-in"));
        let door = DoorCheck::grounded(schema, &filled).inspect_err(|error| {
            if refusals.iter().all(|refusal| refusal.kind() == RefusalKind::Unsatisfiable) {
                refusals.push(Refusal::at(RefusalKind::Invalid, error.pointer().into(), error.message().into()));
            }
        });
        Self { door: door.ok(), refusals, lacking_context, dead_branches: report.dead_branches }
    }

    /// Fails if the schema is none, or if nothing fits it.
    pub(crate) fn sound(self) -> Result<Self, Refusal> {
        let is_grave = |refusal: &&Refusal| matches!(refusal.kind(), RefusalKind::Invalid | RefusalKind::Unsatisfiable);
        self.refusals.iter().find(is_grave).cloned().map_or(Ok(self), Err)
    }
}
