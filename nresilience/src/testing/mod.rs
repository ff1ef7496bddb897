//! Testing code that uses policies.
