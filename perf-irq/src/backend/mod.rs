//! The ways of counting, behind one trait.

pub(crate) mod clock;
pub(crate) mod ebpf;
mod engine;
pub(crate) mod native;
mod outside;
pub(crate) mod proc;
mod request;
mod running;
pub(crate) mod unbound;

pub(crate) use engine::{Engine, Span, lock};
pub(crate) use request::{Request, Scope};
pub(crate) use running::Running;

use crate::{Backend, Error, ErrorKind};

pub(crate) fn start(request: &Request) -> Result<Running, Error> {
    match (request.scope, request.backend) {
        (_, Some(Backend::Proc)) => proc::start(request),
        (Scope::Unbound, _) => unbound::start(request),
        (_, Some(Backend::Native)) => native::start(request),
        (Scope::Outside, _) => outside::start(request),
        (Scope::Contexts, Some(_)) => ebpf::start(request, ebpf::Purpose::Report),
        (Scope::Contexts, None) => start_either(request),
    }
}

fn start_either(request: &Request) -> Result<Running, Error> {
    if native::can_serve(request) && native::is_present() {
        return native::start(request);
    }
    ebpf::start(request, ebpf::Purpose::Report).or_else(|error| {
        match error.kind() {
            ErrorKind::Machine if native::is_present() => native::start(request),
            // A policy can forbid BPF and allow perf events.
            ErrorKind::Permission if native::is_present() => native::start(request).or(Err(error)),
            ErrorKind::Machine if !request.needs_times => match ebpf::why_absent() {
                Some(why) => proc::stand_in(request, &why).map_err(|_| why),
                None => Err(error),
            },
            _ => Err(error),
        }
    })
}
