//! Runs a host with no socket, and calls and watches a sandboxed provider in process.

use alcove::{Host, Plugin, Write};

#[tokio::main]
async fn main() -> alcove::Result<()> {
    let host = Host::builder()
        .plugin(Plugin::builtin("mem"))
        .build()
        .await?;
    let session = host.operator();

    // Start the watch first, so that it sees the write.
    let recursive = true;
    let mut watch = session.watch("mem:///", recursive).await?;

    let greeting = Write::new("hello").create_only();
    session.write("mem:///greeting", greeting).await?;

    let changes = watch.next().await.unwrap_or_default();
    for change in changes {
        let content = session.read(&change.uri).await?;
        let text = String::from_utf8_lossy(&content.data);
        println!("{:?} {}: {text}", change.kind, change.uri);
    }

    host.shutdown().await;
    Ok(())
}
