//! Opens a port as Go does: a wildcard address means both IPv4 and IPv6.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

use socket2::{Domain, Socket, Type};

const BACKLOG: i32 = 1024;

/// A listener that does not block, ready for Tokio.
pub fn listen_on(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = bind(address)?;
    socket.listen(BACKLOG)?;
    socket.set_nonblocking(true)?;
    Ok(socket.into())
}

fn bind(mut address: SocketAddr) -> io::Result<Socket> {
    let socket = if !address.ip().is_unspecified() {
        Socket::new(Domain::for_address(address), Type::STREAM, None)?
    } else if let Ok(socket) = Socket::new(Domain::IPV6, Type::STREAM, None) {
        address.set_ip(Ipv6Addr::UNSPECIFIED.into());
        socket.set_only_v6(false)?;
        socket
    } else {
        // This kernel has no IPv6.
        address.set_ip(Ipv4Addr::UNSPECIFIED.into());
        Socket::new(Domain::IPV4, Type::STREAM, None)?
    };
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    Ok(socket)
}

#[cfg(test)]
mod tests {
    use super::*;

    // The sockets are bound, and never listen.
    #[test]
    fn a_wildcard_takes_both_families_and_any_other_address_its_own() {
        let has_ipv6 = Socket::new(Domain::IPV6, Type::STREAM, None).is_ok();
        for wildcard in ["0.0.0.0:0", "[::]:0"] {
            let socket = bind(wildcard.parse().unwrap()).unwrap();
            assert_eq!(socket.local_addr().unwrap().is_ipv6(), has_ipv6);
            assert_eq!(socket.only_v6().ok(), has_ipv6.then_some(false));
        }
        let socket = bind("127.0.0.1:0".parse().unwrap()).unwrap();
        assert!(socket.local_addr().unwrap().is_ipv4());
    }
}
