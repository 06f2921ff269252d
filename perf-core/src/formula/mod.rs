//! Formulas over counts.
