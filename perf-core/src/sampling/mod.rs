//! Ring buffers and the records in them.
