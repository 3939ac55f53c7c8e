//! The `linode-migrate` command.

/// Reviews and files are mostly small allocations, which musl's and glibc's allocators are slower at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    linode_migrate::run()
}
