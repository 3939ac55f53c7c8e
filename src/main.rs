//! The `linode-migrate` command.

/// Admission reviews and file conversion make many small allocations, which mimalloc serves faster than libc.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    linode_migrate::run()
}
