// RUN: %diagnostics

func.func @main(%x: tensor<4xf32>) {
  %y = compute.kernel(%x) {
    in0 : tensor<4xf32>
    out0 : tensor<4xf32>
    // expected-error @+1 {{expected one of the axes [i]}}
    stage [i: 4] { out0[k] = in0[i] }
  }
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  %y = compute.kernel(%x) {
    in0 : tensor<4xf32>
    out0 : tensor<4xf32>
    // expected-error @+1 {{the axis i is declared twice}}
    stage [i: 4] over [i: 2] { out0[i] = in0[i] }
  }
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  %y = compute.kernel(%x) {
    in0 : tensor<4xf32>
    out0 : tensor<4xf32>
    // expected-error @+1 {{expected 2 operands, not 1}}
    stage [i: 4] { out0[i] = add(in0[i]) }
  }
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  %y = compute.kernel(%x) {
    in0 : tensor<4xf32>
    out0 : tensor<4xf32>
    // expected-error @+1 {{300 is not a value of int8}}
    stage [i: 4] { out0[i] = cast<f32>(i8(300)) }
  }
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  %y = compute.kernel(%x) {
    in0 : tensor<4xf32>
    out0 : tensor<4xf32>
    // expected-error @+1 {{a divisor must be positive}}
    stage [i: 4] { out0[i] = in0[mod(i, 0)] }
  }
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{in0 takes 1 subscripts, not 2}}
  %y = compute.kernel(%x) {
    in0 : tensor<4xf32>
    out0 : tensor<4xf32>
    stage [i: 4] { out0[i] = in0[i, i] }
  }
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{out0 holds float32, not int32}}
  %y = compute.kernel(%x) {
    in0 : tensor<4xf32>
    out0 : tensor<4xf32>
    stage [i: 4] { out0[i] = position(i) }
  }
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{the operands of add differ in type}}
  %y = compute.kernel(%x) {
    in0 : tensor<4xf32>
    out0 : tensor<4xf32>
    stage [i: 4] { out0[i] = add(i32(1), in0[i]) }
  }
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{xor does not take float32}}
  %y = compute.kernel(%x) {
    in0 : tensor<4xf32>
    out0 : tensor<4xf32>
    stage [i: 4] { out0[i] = xor(in0[i], in0[i]) }
  }
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{at() takes a signed integer}}
  %y = compute.kernel(%x) {
    in0 : tensor<4xf32>
    out0 : tensor<4xf32>
    stage [i: 4] { out0[i] = in0[at(in0[i])] }
  }
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{a stage stores to an operand}}
  %y = compute.kernel(%x) {
    in0 : tensor<4xf32>
    out0 : tensor<4xf32>
    stage [i: 4] { in0[i] = f32(0.0) }
  }
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{out0 is read before it is written}}
  %y = compute.kernel(%x) {
    in0 : tensor<4xf32>
    out0 : tensor<4xf32>
    stage [i: 4] { out0[i] = out0[i] }
  }
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{out0 is never written}}
  %y = compute.kernel(%x) {
    in0 : tensor<4xf32>
    out0 : tensor<4xf32>
  }
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{the axis j is used outside a reduction over it}}
  %y = compute.kernel(%x) {
    in0 : tensor<4xf32>
    out0 : tensor<4xf32>
    stage [i: 4] over [j: 4] { out0[i] = in0[j] }
  }
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{a parallel axis cannot be reduced}}
  %y = compute.kernel(%x) {
    in0 : tensor<4xf32>
    out0 : tensor<4xf32>
    stage [i: 4] { out0[i] = reduce add [i] (in0[i]) }
  }
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{reductions cannot nest}}
  %y = compute.kernel(%x) {
    in0 : tensor<4xf32>
    out0 : tensor<4xf32>
    stage [i: 4] over [j: 4] { out0[i] = reduce add [j] (reduce max [j] (in0[j])) }
  }
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{lanes must be one of}}
  %y = compute.kernel(%x) {
    in0 : tensor<4xf32>
    out0 : tensor<4xf32>
    stage [i: 4] { schedule(vector = i, lanes = 3) out0[i] = in0[i] }
  }
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{there is no axis k to fill lanes}}
  %y = compute.kernel(%x) {
    in0 : tensor<4xf32>
    out0 : tensor<4xf32>
    stage [i: 4] { schedule(vector = k, lanes = 4) out0[i] = in0[i] }
  }
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{the tile of i is longer than it}}
  %y = compute.kernel(%x) {
    in0 : tensor<4xf32>
    out0 : tensor<4xf32>
    stage [i: 4] { schedule(split i(tile = 5)) out0[i] = in0[i] }
  }
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{a team needs a reduction to share}}
  %y = compute.kernel(%x) {
    in0 : tensor<4xf32>
    out0 : tensor<4xf32>
    stage [i: 4] { schedule(team = 2) out0[i] = in0[i] }
  }
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{a grouped stage runs in one work-group}}
  %y = compute.kernel(%x) {
    in0 : tensor<4xf32>
    out0 : tensor<4xf32>
    grid [g: 2]
    stage [i: 2] { schedule(split i(groups = 2)) out0[g * 2 + i] = in0[i] }
  }
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{a view must keep the element type and the number of elements}}
  %y = compute.view %x : tensor<4xf32> to tensor<5xf32>
  func.return
}

// -----

func.func @main(%x: tensor<16xi32>) {
  // expected-error @+1 {{a word is made of bytes}}
  %y = compute.kernel(%x) {
    in0 : tensor<16xi32>
    out0 : tensor<4xi32>
    stage [i: 4] { out0[i] = word(in0[i * 4 + byte]) }
  }
  func.return
}

// -----

func.func @main(%x: tensor<16xi8>) {
  // expected-error @+1 {{a word cannot hold another word or a reduction}}
  %y = compute.kernel(%x) {
    in0 : tensor<16xi8>
    out0 : tensor<4xi32>
    stage [i: 4] { out0[i] = word(cast<i8>(word(in0[i * 4 + byte]))) }
  }
  func.return
}

// -----

func.func @main(%x: tensor<16xi8>) {
  // expected-error @+1 {{beside a word, no axis can be named byte}}
  %y = compute.kernel(%x) {
    in0 : tensor<16xi8>
    out0 : tensor<4xi32>
    stage [byte: 4] { out0[byte] = word(in0[byte]) }
  }
  func.return
}

// -----

func.func @main(%x: tensor<16xi8>) {
  // expected-error @+1 {{dot4_ss does not take int8}}
  %y = compute.kernel(%x) {
    in0 : tensor<16xi8>
    out0 : tensor<4xi32>
    stage [i: 4] { out0[i] = cast<i32>(dot4_ss(in0[i], in0[i])) }
  }
  func.return
}
