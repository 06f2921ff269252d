//! From selectors to contexts.
