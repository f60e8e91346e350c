//! A host with no socket: a sandboxed provider, called and watched in process.

use alcove::{Host, Plugin, Write};

#[tokio::main]
async fn main() -> alcove::Result<()> {
    let host = Host::builder()
        .plugin(Plugin::builtin("mem"))
        .build()
        .await?;
    let session = host.operator();

    let mut watch = session.watch("mem:///", true).await?;
    session
        .write("mem:///greeting", Write::new("hello").create_only())
        .await?;
    for change in watch.next().await.unwrap_or_default() {
        let content = session.read(&change.uri).await?;
        println!(
            "{:?} {}: {}",
            change.kind,
            change.uri,
            String::from_utf8_lossy(&content.data)
        );
    }
    host.shutdown().await;
    Ok(())
}
