//! Every policy of the program, and its state.
