//! Judgements on a snapshot.
