//! The system calls that furnish the namespaces. They run in a [child](super::child), and so do not allocate.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, StatVfsMountFlags, StatxAttributes, StatxFlags, mkdir, mknodat, open,
    statvfs, statx, symlink,
};
use rustix::io::Errno;
use rustix::mount::{
    MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags, mount, mount_change, move_mount,
    open_tree, unmount,
};
use rustix::net::{AddressFamily, SocketType, socket};
use rustix::process::{chdir, pivot_root};

use super::child::{Done, Step, check};
use crate::os::Guard;

/// Where the host's tree and the new one are, between [`Action::Begin`] and [`Action::Finish`].
pub(super) const OLD: &str = "/old";
pub(super) const NEW: &str = "/new";

pub(super) enum Action {
    /// Must come before any mount, which would otherwise show outside.
    Isolate,
    Begin,
    MakeFolder(CString),
    MakeFile(CString),
    Write(CString, Vec<u8>),
    Link {
        at: CString,
        target: CString,
    },
    Mount {
        at: CString,
        kind: &'static CStr,
        options: &'static CStr,
    },
    Bind {
        at: CString,
        source: CString,
        writable: bool,
    },
    /// Makes one mount read-only, and not those under it.
    Seal(CString),
    Finish,
    RaiseLoopback,
}

impl Action {
    pub(super) fn perform(&self) -> Done<'_> {
        match self {
            Self::Isolate => {
                mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC).step(c"mount")
            }
            Self::Begin => begin().step(c"making a new root"),
            Self::MakeFolder(at) => make_folder(at).step(at),
            Self::MakeFile(at) => make_file(at).step(at),
            Self::Write(at, content) => {
                let file = open(at.as_c_str(), OFlags::WRONLY, Mode::empty()).step(at)?;
                rustix::io::write(file, content).map(drop).step(at)
            }
            Self::Link { at, target } => symlink(target.as_c_str(), at.as_c_str()).step(at),
            Self::Mount { at, kind, options } => {
                mount(*kind, at.as_c_str(), *kind, MountFlags::NOSUID, *options).step(at)
            }
            Self::Bind { at, source, writable } => bind(source, at, *writable, true).step(at),
            Self::Seal(at) => make_read_only(CWD, at, 0).step(at),
            Self::Finish => finish().step(c"entering the new root"),
            Self::RaiseLoopback => raise_loopback().step(c"raising loopback"),
        }
    }
}

fn begin() -> io::Result<()> {
    // Any folder will do. The pivot uncovers it again.
    mount(c"tmpfs", c"/dev", c"tmpfs", MountFlags::NOSUID, c"")?;
    chdir(c"/dev")?;
    make_folder(c"old")?;
    make_folder(c"new")?;
    Ok(pivot_root(c".", c"old")?)
}

fn finish() -> io::Result<()> {
    chdir(c"/new")?;
    // This puts the former root on top of the new one, from where it can be taken off.
    pivot_root(c".", c".")?;
    unmount(c".", UnmountFlags::DETACH)?;
    Ok(chdir(c"/")?)
}

fn make_folder(at: &CStr) -> Result<(), Errno> {
    unless_there(mkdir(at, Mode::from_raw_mode(0o755)))
}

fn make_file(at: &CStr) -> Result<(), Errno> {
    unless_there(mknodat(CWD, at, FileType::RegularFile, Mode::from_raw_mode(0o644), 0))
}

fn unless_there(made: Result<(), Errno>) -> Result<(), Errno> {
    if made == Err(Errno::EXIST) { Ok(()) } else { made }
}

fn bind(source: &CStr, at: &CStr, writable: bool, follow_links: bool) -> io::Result<()> {
    let mut opening = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    opening.set(OpenTreeFlags::AT_SYMLINK_NOFOLLOW, !follow_links);
    let tree = open_tree(CWD, source, opening)?;
    if !writable {
        make_read_only(tree.as_fd(), c"", libc::AT_EMPTY_PATH | libc::AT_RECURSIVE)?;
    }
    let mut moving = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH;
    moving.set(MoveMountFlags::MOVE_MOUNT_T_SYMLINKS, follow_links);
    Ok(move_mount(tree, c"", CWD, at, moving)?)
}

fn make_read_only(base: BorrowedFd<'_>, path: &CStr, flags: libc::c_int) -> io::Result<()> {
    let change = libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let size = size_of_val(&change);
    // SAFETY: the call only reads the path and `change`.
    check(unsafe {
        libc::syscall(libc::SYS_mount_setattr, base.as_raw_fd(), path.as_ptr(), flags, &raw const change, size)
    })
}

/// Mounts `path` on itself, unless that has been done.
pub(super) fn guard(path: &CStr, guard: Guard) -> io::Result<()> {
    // What cannot be made here, a command cannot make either.
    let _ = match guard {
        Guard::ReadOnlyFile => make_file(path),
        Guard::ReadOnlyFolder | Guard::OuterFolder => make_folder(path),
        Guard::InPlace | Guard::ReadOnly => Ok(()),
    };
    let found = match statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::TYPE) {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ACCESS) => return Ok(()),
        found => found?,
    };
    let kind = FileType::from_raw_mode(found.stx_mode.into());
    let stays_writable = guard == Guard::InPlace && kind != FileType::RegularFile;
    let is_outer = guard == Guard::OuterFolder && kind == FileType::Directory;
    if !found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) {
        bind(path, path, stays_writable || is_outer, false)?;
    }
    // Still writable if it is a symbolic link, or was a mount already.
    if !stays_writable && statvfs(path).is_ok_and(|mount| !mount.f_flag.contains(StatVfsMountFlags::RDONLY)) {
        if is_outer { make_read_only(CWD, path, 0) } else { bind(path, path, false, true) }?;
    }
    Ok(())
}

fn raise_loopback() -> io::Result<()> {
    let socket = socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    let mut ifr_name = [0; libc::IFNAMSIZ];
    ifr_name[..2].copy_from_slice(&b"lo".map(|letter| letter as libc::c_char));
    let ifr_ifru = libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as libc::c_short };
    let request = libc::ifreq { ifr_name, ifr_ifru };
    // SAFETY: this request only reads an `ifreq`.
    check(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) })
}
