//! Serving on under faults and floods.
