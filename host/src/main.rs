fn main() -> std::process::ExitCode {
    mcpbay::cli::run()
}
