package scheduling

import (
	"hash/crc32"
	"slices"
	"strconv"
)

const (
	pointsPerNode = 50
	noNode        = -1
)

// A ringPoint has its hash in the upper half, and its node's index in the lower.
type ringPoint uint64

func (p ringPoint) hash() uint32 { return uint32(p >> 32) }
func (p ringPoint) node() int    { return int(uint32(p)) } //nolint:gosec // The lower half.

// A ring is Antrea's consistent hash over the members of a pool.
type ring struct {
	// pool is the first, by name, of those with these members.
	pool    string
	members []int
	// points ascend by hash. Of equal ones Antrea keeps any one; here the last name comes first and wins.
	points []ringPoint
	// contested marks the nodes that share a point with another, and hidden those that share all theirs.
	contested, hidden map[int]bool
	// claims counts the distinct addresses that are looked up here.
	claims int
}

// build takes the names of all nodes, in ascending order.
func (r *ring) build(name func(node int) string) {
	points := make([]ringPoint, 0, len(r.members)*pointsPerNode)
	// CRC is linear: what an index in front does to a name's hash depends only on the name's length.
	offsets := map[int][]uint32{}
	for _, node := range slices.Backward(r.members) {
		text := []byte(name(node))
		if offsets[len(text)] == nil {
			offsets[len(text)] = indexOffsets(len(text))
		}
		plain := crc32.ChecksumIEEE(text)
		for _, offset := range offsets[len(text)] {
			points = append(points, ringPoint(plain^offset)<<32|ringPoint(node)) //nolint:gosec // An index.
		}
	}
	r.points = sortByHash(points)
	r.findCollisions()
}

func indexOffsets(length int) []uint32 {
	blank := make([]byte, length)
	offsets := make([]uint32, pointsPerNode)
	for i := range offsets {
		offsets[i] = crc32.ChecksumIEEE(append([]byte(strconv.Itoa(i)), blank...)) ^ crc32.ChecksumIEEE(blank)
	}
	return offsets
}

// sortByHash is a stable radix sort. A comparison sort would take most of a schedule's time.
func sortByHash(points []ringPoint) []ringPoint {
	const width, mask = 11, 1<<11 - 1
	var next [3][mask + 1]int32
	for _, p := range points {
		next[0][p>>32&mask]++
		next[1][p>>(32+width)&mask]++
		next[2][p>>(32+2*width)]++
	}
	spare := make([]ringPoint, len(points))
	for pass := range next {
		starts, shift, total := &next[pass], uint(32+pass*width), int32(0)
		for digit, count := range starts {
			starts[digit], total = total, total+count
		}
		for _, p := range points {
			digit := p >> shift & mask
			spare[starts[digit]] = p
			starts[digit]++
		}
		points, spare = spare, points
	}
	return points
}

func (r *ring) findCollisions() {
	shared := map[ringPoint]bool{}
	for i := 1; i < len(r.points); i++ {
		if a, b := r.points[i-1], r.points[i]; a.hash() == b.hash() && a != b {
			shared[a], shared[b] = true, true
		}
	}
	r.contested, r.hidden = map[int]bool{}, map[int]bool{}
	counts := map[int]int{}
	for p := range shared {
		r.contested[p.node()] = true
		if counts[p.node()]++; counts[p.node()] == pointsPerNode {
			r.hidden[p.node()] = true
		}
	}
}

// start returns where the walk for an address begins. The address is hashed as it is spelled.
func (r *ring) start(address string) int {
	i, _ := slices.BinarySearch(r.points, ringPoint(crc32.ChecksumIEEE([]byte(address)))<<32)
	return i % len(r.points)
}

// walk returns the first node that fits within so many steps, or noNode. It goes as on a ring
// built without the lost node, which may be noNode.
func (r *ring) walk(start, steps, lost int, fits func(node int) bool) int {
	last := int64(-1)
	for i := start; steps > 0; i, steps = i+1, steps-1 {
		if i == len(r.points) {
			i = 0
		}
		if p := r.points[i]; p.node() != lost && int64(p.hash()) != last {
			if last = int64(p.hash()); fits(p.node()) {
				return p.node()
			}
		}
	}
	return noNode
}

// possible returns, in ascending order, every node that the walk reaches under some outcome of the
// collisions. It starts with noNode if the walk may find none.
func (r *ring) possible(start int, fits func(node int) bool) []int {
	var nodes []int
	for step, certain := 0, false; !certain; {
		if step == len(r.points) {
			nodes = append(nodes, noNode)
			break
		}
		at := func() ringPoint { return r.points[(start+step)%len(r.points)] }
		certain = true
		for hash := at().hash(); step < len(r.points) && at().hash() == hash; step++ {
			if fits(at().node()) {
				nodes = append(nodes, at().node())
			} else {
				certain = false
			}
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}
