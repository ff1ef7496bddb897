//! tower layers under a policy.
