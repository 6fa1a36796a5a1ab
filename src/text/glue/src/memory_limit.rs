//! Runs work under a limit on its memory.
//!
//! Fuel does not bound a template's memory: minijinja charges for some strings only once they are whole, and a list that
//! holds another twice, forty times over, prints as terabytes. An allocator may neither fail softly nor unwind, so the
//! work gets a thread of its own, which the allocator stops for good.

use crate::Result;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::mpsc;
use std::thread;

const STACK_BYTES: usize = 16 << 20;

thread_local! {
    static BYTES_LEFT: Cell<usize> = const { Cell::new(usize::MAX) };
    static ALARM: Cell<Option<Box<dyn FnOnce()>>> = const { Cell::new(None) };
}

fn take(bytes: usize) {
    if let Some(left) = BYTES_LEFT.get().checked_sub(bytes) {
        return BYTES_LEFT.set(left);
    }
    BYTES_LEFT.set(usize::MAX);
    if let Ok(Some(alarm)) = ALARM.try_with(Cell::take) {
        alarm();
        loop {
            thread::park();
        }
    }
}

fn give(bytes: usize) {
    BYTES_LEFT.set(BYTES_LEFT.get().saturating_add(bytes));
}

struct LimitedAllocator;

#[global_allocator]
static ALLOCATOR: LimitedAllocator = LimitedAllocator;

// SAFETY: every call goes on to the system's allocator unchanged.
unsafe impl GlobalAlloc for LimitedAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        take(layout.size());
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        take(layout.size());
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        give(layout.size());
        take(size);
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        give(layout.size());
        unsafe { System.dealloc(block, layout) }
    }
}

/// Nothing if `work` needs more than `bytes` at once. What it holds by then is never freed, so do not try again.
pub fn within<T: Send + 'static>(bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> Result<Option<T>> {
    let (outcome, receiver) = mpsc::sync_channel(1);
    let alarm = outcome.clone();
    let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        ALARM.set(Some(Box::new(move || drop(alarm.send(None)))));
        BYTES_LEFT.set(bytes);
        let result = work();
        BYTES_LEFT.set(usize::MAX);
        drop(outcome.send(Some(result)));
    })?;
    let result = receiver.recv();
    // A stopped worker never ends. Any other is joined: ThreadSanitizer sees that order, but not the channel's.
    if !matches!(result, Ok(None)) {
        drop(worker.join());
    }
    Ok(result.map_err(|_| "the library failed on this input")?)
}
