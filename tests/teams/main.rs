//! Teams, keys, sign-in and what is recorded.
