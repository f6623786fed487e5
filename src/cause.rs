//! Client libraries wrap a failure in several layers, and only the innermost says what happened.

use std::error::Error;

pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
