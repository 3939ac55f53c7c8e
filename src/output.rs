//! Printing a command's result.

use std::io::{self, ErrorKind, Write};

use clap::ValueEnum;

// The `--format` of `diff` and of the `rules` commands.
#[derive(Clone, Copy, ValueEnum)]
pub enum TextOrJson {
    Text,
    Json,
}

// The `--format` of the commands that report on a cluster.
#[derive(Clone, Copy, ValueEnum)]
pub enum ReportFormat {
    Text,
    Json,
    /// For a change ticket, with every object and finding
    Markdown,
}

/// Writes to standard output. Ignores a broken pipe, such as from `| head`.
pub fn print(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

/// Prints text with colours, which are left out where standard output is no terminal, or `NO_COLOR` is set.
pub fn print_styled(text: &str) -> io::Result<()> {
    match anstream::AutoStream::choice(&io::stdout()) {
        anstream::ColorChoice::Never => print(&anstream::adapter::strip_str(text).to_string()),
        _ => print(text),
    }
}

/// The terminal's width in columns. None where standard output is no terminal.
pub fn terminal_width() -> Option<usize> {
    console::Term::stdout().size_checked().map(|(_, columns)| columns.into())
}
