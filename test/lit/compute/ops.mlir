// RUN: %roundtrip

// CHECK-LABEL: @expressions
func.func @expressions(%x: tensor<4x6xf16>, %i: tensor<4xi64>) -> (tensor<4x8xf32>, tensor<4xui16>) {
  %y, %z = compute.kernel(%x, %i) {
    in0 : tensor<4x6xf16>
    in1 : tensor<4xi64>
    out0 : tensor<4x8xf32>
    out1 : tensor<4xui16>
    // CHECK:      stage [i: 4, j: 8] {
    // CHECK-NEXT:   v0 = where [j - 1 >= 0, -j + 6 >= 0] (in0[i, j - 1], f32(-inf))
    // CHECK-NEXT:   v1 = cast<f32>(position(clamp(i * 2 + floordiv(j, 3), 1, 5) + mod(j, 3)))
    // CHECK-NEXT:   v2 = add(v0, v1)
    // CHECK-NEXT:   out0[i, j] = v2
    stage [i: 4, j: 8] {
      padded = where [j >= 1, 6 >= j] (in0[i, j - 1], f32(-inf))
      out0[i, j] = add(padded, cast<f32>(position(mod(j, 3) + clamp(floordiv(i * 6 + j, 3), 1, 5))))
    }
    // CHECK:        v0 = in0[i, at(in1[i])]
    // CHECK-NEXT:   v1 = bitcast<f16, ui16>(v0)
    // CHECK-NEXT:   out1[i] = v1 if [i - 1 >= 0]
    stage [i: 4] {
      out1[i] = bitcast<f16, ui16>(in0[i, at(in1[i])]) if [i >= 1]
    }
  // CHECK: } from Pad "pad" as "y", "z"
  } from Pad "pad" as "y", "z"
  func.return %y, %z : tensor<4x8xf32>, tensor<4xui16>
}

// -----

// CHECK-LABEL: @grouped
func.func @grouped(%x: tensor<4x32xf32>) -> tensor<128xf32> {
  %y = compute.kernel(%x) {
    in0 : tensor<4x32xf32>
    out0 : tensor<4x32xf32>
    // CHECK:      tmp0 : tensor<2xf32>
    // CHECK-NEXT: grid [g: 2]
    // CHECK-NEXT: stage [i: 2] over [j: 32] {
    // CHECK-NEXT:   schedule(vector = j, lanes = 8, prefetch = true, split i(tile = 2))
    // CHECK-NEXT:   v0 = reduce max [j] (in0[g * 2 + i, j])
    tmp0 : tensor<2xf32>
    grid [g: 2]
    stage [i: 2] over [j: 32] {
      schedule(split i(tile = 2, groups = 1), prefetch = true, vector = j, lanes = 8)
      tmp0[i] = reduce max [j] (in0[g * 2 + i, j])
    }
    stage [i: 2, j: 32] {
      out0[g * 2 + i, j] = sub(in0[g * 2 + i, j], tmp0[i])
    }
  }
  // CHECK: compute.view %y : tensor<4x32xf32> to tensor<128xf32>
  %z = compute.view %y : tensor<4x32xf32> to tensor<128xf32>
  func.return %z : tensor<128xf32>
}

// -----

// CHECK-LABEL: @words
func.func @words(%x: tensor<32xui8>, %w: tensor<4x8xi32>) -> tensor<4xi32> {
  %y = compute.kernel(%x, %w) {
    in0 : tensor<32xui8>
    in1 : tensor<4x8xi32>
    out0 : tensor<4xi32>
    // CHECK:      stage [i: 4] over [k: 8] {
    // CHECK-NEXT:   v0 = word(in0[k * 4 + byte])
    // CHECK-NEXT:   v1 = dot4_us(v0, in1[i, k])
    // CHECK-NEXT:   v2 = reduce add [k] (v1)
    stage [i: 4] over [k: 8] {
      out0[i] = reduce add [k] (dot4_us(word(in0[k * 4 + byte]), in1[i, k]))
    }
  }
  func.return %y : tensor<4xi32>
}
