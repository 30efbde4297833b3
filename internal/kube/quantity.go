package kube

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Kubernetes' parser of quantities writes a number out in full, so 1e-999999999 would take it hours.
// Whatever may hold a quantity is therefore checked before it is decoded.
const (
	maxQuantityDigits = 100
	maxExponentDigits = 3
)

// ErrExtremeQuantity refuses a quantity that is too costly to parse or to compare.
var ErrExtremeQuantity = errors.New("the quantity is out of range; write it with at most 100 digits " +
	"and an exponent between -999 and 999, such as 250m, 128Mi or 1e6")

// QuantityType is the type that the checks look for.
var QuantityType = reflect.TypeFor[resource.Quantity]()

// ParseQuantity is resource.ParseQuantity for text from a user.
func ParseQuantity(text string) (resource.Quantity, error) {
	if HasExtremeNumber([]byte(text)) {
		return resource.Quantity{}, ErrExtremeQuantity
	}
	return resource.ParseQuantity(text)
}

// HasExtremeNumber reports whether text holds more digits in a row than a quantity or its exponent may have.
func HasExtremeNumber(text []byte) bool {
	allowed := maxQuantityDigits
	for _, char := range text {
		switch {
		case '0' <= char && char <= '9':
			allowed--
		case char == 'e' || char == 'E':
			allowed = maxExponentDigits
		case char != '+' && char != '-':
			allowed = maxQuantityDigits
		}
		if allowed < 0 {
			return true
		}
	}
	return false
}

// CheckQuantities refuses JSON that has an extreme number where the type shape has a quantity.
// It leaves every other fault to the decoder.
func CheckQuantities(data []byte, shape reflect.Type) error {
	if !HasExtremeNumber(data) || !json.Valid(data) {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return checkNextValue(decoder, shape, nil)
}

// checkNextValue reads tokens, because a decoder parses both values of a key that is given twice.
// shape is nil for a value that the type does not have.
func checkNextValue(decoder *json.Decoder, shape reflect.Type, at *field.Path) error {
	for shape != nil && shape.Kind() == reflect.Pointer {
		shape = shape.Elem()
	}
	if shape == nil || shape == QuantityType {
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return err
		}
		if shape != nil && HasExtremeNumber(value) {
			return fmt.Errorf("%s: %w", at, ErrExtremeQuantity)
		}
		return nil
	}
	opening, err := decoder.Token()
	if _, hasParts := opening.(json.Delim); err != nil || !hasParts {
		return err
	}
	for i := 0; decoder.More(); i++ {
		name, partAt := "", at.Index(i)
		if opening == json.Delim('{') {
			key, err := decoder.Token()
			if err != nil {
				return err
			}
			name = key.(string)
			partAt = at.Child(name)
		}
		if err := checkNextValue(decoder, partType(shape, name), partAt); err != nil {
			return err
		}
	}
	_, err = decoder.Token()
	return err
}

// partType is the type of a collection's items or of a struct's field, or nil.
func partType(shape reflect.Type, name string) reflect.Type {
	if shape.Kind() == reflect.Slice || shape.Kind() == reflect.Map {
		return shape.Elem()
	}
	if shape.Kind() != reflect.Struct {
		return nil
	}
	fields := JSONFields(shape)
	if member, found := fields[name]; found {
		return member.Type
	}
	for known, member := range fields {
		if strings.EqualFold(known, name) { // as encoding/json matches them
			return member.Type
		}
	}
	return nil
}
