#[global_allocator]
static HEAP: mcpbay::heap::Heap = mcpbay::heap::Heap;

fn main() -> std::process::ExitCode {
    mcpbay::heap::allow_huge_pages();
    mcpbay::run_helper_if_asked();
    mcpbay::cli::run()
}
