//! The probe's own cost: calibration, and the correction of rows and calls.

pub(super) mod calibration;
pub(super) mod charge;
pub(super) mod cold;
pub(super) mod correction;
pub(super) mod firing;
