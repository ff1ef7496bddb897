//! Changing policies without a deploy.
