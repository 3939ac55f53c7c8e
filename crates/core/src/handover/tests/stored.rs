//! An object that is cheap to copy, hash and compare. The search does little else.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Stored(Rc<Value>);

impl From<Value> for Stored {
    fn from(mut object: Value) -> Self {
        thread_local!(static SEEN: RefCell<HashMap<String, Stored>> = RefCell::default());
        object.sort_all_objects();
        SEEN.with_borrow_mut(|seen| {
            seen.entry(object.to_string()).or_insert_with(|| Self(Rc::new(object))).clone()
        })
    }
}

impl std::ops::Deref for Stored {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl PartialEq for Stored {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Stored {}

impl Hash for Stored {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Rc::as_ptr(&self.0).hash(state);
    }
}
