import { LimitExceeded } from './budget.js';
import type { CApi, Pointer } from './c-api.js';

const MIB = 1024 * 1024;
/** The address where the arena starts, well above the C library's own data, stack and heap. */
const START = 4 * MIB;
const MAX_BYTES = 64 * MIB;
/**
 * Memory beyond MAX_BYTES that only the resizing of an existing block may use. Lua resizes its own stack this way, and
 * failing halfway would leave the stack unreadable, so the out-of-memory error could not name the script's line.
 */
const HEADROOM = 48 * MIB;
const SMALL_CLASSES = 16;
const ALIGNMENT = 16;

/**
 * The allocator for all of Lua's memory, at a fixed address. After each call the memory is restored from a snapshot,
 * however the call ended, so nothing leaks. Every call in every process also sees the same addresses, which keeps
 * scripts deterministic; `malloc` would not give that.
 */
export class Arena {
  readonly bytes: Buffer;
  readonly words: Int32Array;
  #top = START;
  /** The head of the free list for each size class. Each free block holds the address of the next. */
  #free = new Int32Array(64);
  #saved = { library: Buffer.alloc(0), blocks: Buffer.alloc(0), free: this.#free };

  constructor(api: CApi) {
    // Grow the WebAssembly memory to its full size now, because growing it later would detach the two views below.
    // Pages cost nothing until they are touched.
    api._free(api._malloc(START + MAX_BYTES + HEADROOM));
    this.bytes = Buffer.from(api.HEAPU8.buffer);
    this.words = new Int32Array(api.HEAPU8.buffer);
  }

  /** Allocates, resizes or frees a block, as Lua's `lua_Alloc` does, but throws when memory runs out. */
  resize(block: Pointer, oldSize: number, size: number): Pointer {
    if (block !== 0 && size !== 0 && classOf(size) === classOf(oldSize)) return block;
    const moved = size === 0 ? 0 : this.#take(classOf(size), block === 0 ? MAX_BYTES : MAX_BYTES + HEADROOM);
    if (block === 0) return moved;
    if (moved !== 0) this.bytes.copyWithin(moved, block, block + Math.min(oldSize, size));
    this.words[block / 4] = this.#free[classOf(oldSize)] ?? 0;
    this.#free[classOf(oldSize)] = block;
    return moved;
  }

  check(limit = MAX_BYTES): void {
    if (this.#top - START > limit)
      throw new LimitExceeded(
        `the script used up its ${MAX_BYTES / MIB} MiB of memory. Look for a table or string that grows without end`,
      );
  }

  save(): void {
    this.#saved = {
      library: Buffer.from(this.bytes.subarray(0, START)),
      blocks: Buffer.from(this.bytes.subarray(START, this.#top)),
      free: this.#free.slice(),
    };
  }

  /**
   * Restores the memory to the snapshot that `save` took. `cutShort` means that an exception, such as an exceeded
   * limit, aborted the call. The call may then have leaked blocks on the C library's heap, so that heap is restored
   * too.
   */
  rewind(cutShort: boolean): void {
    const { library, blocks, free } = this.#saved;
    if (cutShort) this.bytes.set(library);
    this.bytes.set(blocks, START);
    this.#top = START + blocks.length;
    this.#free.set(free);
  }

  #take(sizeClass: number, limit: number): Pointer {
    const reused = this.#free[sizeClass];
    if (reused) {
      this.#free[sizeClass] = this.words[reused / 4] ?? 0;
      return reused;
    }
    const block = this.#top;
    this.#top += sizeClass <= SMALL_CLASSES ? sizeClass * ALIGNMENT : 2 ** (sizeClass - SMALL_CLASSES);
    this.check(limit);
    return block;
  }
}

/**
 * The size class of a block: the index of its free list. Sizes up to 256 bytes round up to a multiple of ALIGNMENT, and
 * larger ones to a power of two.
 */
function classOf(size: number): number {
  return size <= SMALL_CLASSES * ALIGNMENT ? Math.ceil(size / ALIGNMENT) : SMALL_CLASSES + 32 - Math.clz32(size - 1);
}
