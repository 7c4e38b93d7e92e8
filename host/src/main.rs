#[global_allocator]
static HEAP: mcpbay::heap::Heap = mcpbay::heap::Heap;

fn main() -> std::process::ExitCode {
    mcpbay::heap::prepare();
    mcpbay::run_helper_if_asked();
    mcpbay::cli::run()
}
