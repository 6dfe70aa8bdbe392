package impl

// The public types are declared here, so that their fields show in this package's documentation.
// Each has a twin in an internal package, which it is converted to or from beside its declaration.

// convertAll converts each item. Nil stays nil and empty stays empty, as JSON tells them apart.
func convertAll[From, To any](items []From, convert func(From) To) []To {
	if items == nil {
		return nil
	}
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
