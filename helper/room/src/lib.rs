//! Tells agents of each other's edits and claims.
