//! Commands as people write them, and what is made of them.
