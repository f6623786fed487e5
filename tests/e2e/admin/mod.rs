//! The admin listener, access control and the status page.
