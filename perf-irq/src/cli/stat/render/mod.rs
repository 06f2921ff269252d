//! One module for each way of printing a report.

mod columns;
mod counters;
mod cpu_grid;
pub mod csv;
pub mod fields;
mod histogram;
pub mod html;
mod html_tables;
mod intervals;
pub mod json;
pub mod labels;
pub mod notes;
mod readings;
pub mod style;
mod table;
#[cfg(test)]
mod tests;
pub mod text;
