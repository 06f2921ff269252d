//! Looking up host names from a static binary.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int};

unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
}

/// Keeps to /etc/hosts and DNS. For anything else that nsswitch.conf names, a static glibc would
/// load the machine's own libraries, which can crash it unless they are of its very version.
pub fn use_built_in() {
    // SAFETY: both are C strings that live for ever.
    unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
}
