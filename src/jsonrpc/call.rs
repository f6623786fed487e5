//! A method and its params, apart from the id of whoever asked.

use serde::{Deserialize, Serialize};

use super::{Json, Kind, Method, Scanner};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    pub method: Method,
    /// An array or an object.
    pub params: Option<Json>,
}

impl Call {
    /// `params` is a tuple or an array, or `()` for none.
    pub fn new(method: &str, params: impl Serialize) -> Self {
        Self { method: Method::named(method), params: Some(Json::of(&params)).filter(|params| !params.is_null()) }
    }

    /// Asks for a block, by its number or tag, with only the hashes of its transactions.
    pub fn block(block: impl Serialize) -> Self {
        Self::new("eth_getBlockByNumber", (block, false))
    }

    pub fn name(&self) -> &str {
        self.method.name()
    }

    pub fn kind(&self) -> Kind {
        self.method.kind()
    }

    /// The positional param at `index`, if it is there and is a `T`.
    pub fn param<'a, T: Deserialize<'a>>(&'a self, index: usize) -> Option<T> {
        serde_json::from_slice(self.written_param(index)?).ok()
    }

    pub(super) fn written_param(&self, index: usize) -> Option<&[u8]> {
        let mut found = None;
        let mut place = 0;
        Scanner::new(self.params.as_ref()?.as_bytes()).items(|scanner| {
            let value = scanner.value()?;
            if place == index {
                found = Some(value);
                // Ends the scan.
                return None;
            }
            place += 1;
            Some(())
        });
        found
    }

    /// The bytes that its params take.
    pub fn size(&self) -> usize {
        self.params.as_ref().map_or(0, |params| params.as_bytes().len())
    }

    /// Appends the request for this call, up to where its params begin.
    pub fn write_start(&self, id: u64, output: &mut Vec<u8>) {
        output.extend_from_slice(br#"{"jsonrpc":"2.0","id":"#);
        output.extend_from_slice(itoa::Buffer::new().format(id).as_bytes());
        output.extend_from_slice(br#","method":"#);
        serde_json::to_writer(&mut *output, self.name()).expect("writing to memory cannot fail");
        output.extend_from_slice(br#","params":"#);
    }
}
