//! Installing and deploying the binary.
