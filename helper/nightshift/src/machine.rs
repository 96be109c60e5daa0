pub use config::Environment as Machine;
