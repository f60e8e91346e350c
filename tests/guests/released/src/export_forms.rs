//! Each form of `export!`. A component can have only one export, so these are built only natively.

use alcove_guest::export;
use alcove_guest::records::Records;

use crate::Minimal;
use crate::records::Task;

export!(Minimal: Read);
export!(Minimal: Watch, Read);
export!(Minimal: Read;);

export!(Minimal: Read; schemes = ["a"]);
export!(Minimal: Read; stateless);
export!(Minimal: Read; asks = ["home"]);
export!(Minimal: Read; schemes = ["a"], stateless);
export!(Minimal: Read; schemes = ["a"], asks = ["home"]);
export!(Minimal: Read; stateless, asks = ["home"]);

// A list may be empty, and each part may end in a comma.
export!(Minimal: Read; schemes = [], asks = []);
export!(Minimal: Read; schemes = ["a"],);
export!(Minimal: Read; stateless,);
export!(Minimal: Read; asks = ["home"],);

// The release documents one order for the parts, but takes any.
export!(Minimal: Read; asks = ["home"], stateless, schemes = ["a"]);

// The provider may be named by a path, or be generic.
export! { crate::Minimal: Read }
export!(Records<Task>: Read, List, Resolve, Write, Delete, Describe, Authorize, Watch);
