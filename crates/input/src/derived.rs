//! A place beside shared data for what other crates work out from it.

use std::any::Any;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// At most one value of each type, built when it is first asked for.
#[derive(Default)]
pub struct Derived(Mutex<Vec<Arc<dyn Any + Send + Sync>>>);

impl Derived {
    /// The value of type `T`. Threads that ask for it at once wait for one of them to build it.
    pub fn get<T: Any + Send + Sync>(&self, build: impl FnOnce() -> T) -> Arc<T> {
        Arc::clone(self.slot::<T>().get_or_init(|| Arc::new(build())))
    }

    fn slot<T: Any + Send + Sync>(&self) -> Arc<OnceLock<Arc<T>>> {
        let mut slots = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(slot) = slots.iter().find_map(|slot| Arc::clone(slot).downcast().ok()) {
            return slot;
        }
        let slot = Arc::new(OnceLock::new());
        slots.push(slot.clone());
        slot
    }
}
