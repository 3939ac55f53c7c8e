//! The `linode-migrate` command.

fn main() -> std::process::ExitCode {
    linode_migrate::run()
}
