// Package pack routes jobs to lanes and groups them into the packs that the database stores.
package pack

// Hash is an ordering key's hash, the same as braid.key_hash.
func Hash(key string) uint64 {
	h := uint64(14695981039346656037)
	for i := range len(key) {
		h = h*1099511628211 + uint64(key[i])
	}
	return h
}

// ReducedHash is what a job keeps of its key's hash; its shard is this modulo the width.
// The prime spreads keys that differ only in ways which the hash's low bits miss.
func ReducedHash(key string) int32 {
	return int32(Hash(key) % 2147483647)
}
