//! A reqwest client under a policy.
