//! From sampled addresses to functions.
