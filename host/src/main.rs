fn main() -> std::process::ExitCode {
    mcpbay::runtime::run_helper_if_asked();
    mcpbay::cli::run()
}
